"""`omd-tui --demo`: a sample project and a scripted model."""
