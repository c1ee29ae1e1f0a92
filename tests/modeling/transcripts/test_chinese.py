from modeling.transcripts import convert_to_simplified


def test_conversion_to_simplified():
    assert convert_to_simplified("媽媽看著窗外，什麼都沒說") == "妈妈看着窗外，什么都没说"
    assert convert_to_simplified("什么显著的著名著作") == "什么显著的著名著作"
