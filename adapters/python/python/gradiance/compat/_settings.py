"""What `install` was asked for."""

true_silhouettes = False
