"""The ways in which DSI++ takes in a corpus: the thesis's chapter 7."""
