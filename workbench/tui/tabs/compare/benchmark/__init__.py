"""The Benchmark page of the Compare tab."""
