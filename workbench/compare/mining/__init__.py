"""Mining: finds the commits in a git history that make good tasks, and proves that their tests check them."""
