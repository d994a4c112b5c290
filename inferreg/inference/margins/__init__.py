"""How the prediction changes with the user's variables."""
