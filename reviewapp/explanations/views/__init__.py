"""Pages for sources and the teacher."""
