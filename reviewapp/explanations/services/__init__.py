"""Creation of sources and of the teacher's explanations."""
