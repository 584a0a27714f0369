"""Records what each turn changed, and restores earlier versions of files."""
