"""Tasks, and the processes and clusters that run them."""
