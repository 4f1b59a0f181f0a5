"""The rules of the cube: its layouts, the routes between its spaces, products, and flags between cores."""
