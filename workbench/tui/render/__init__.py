"""Pure renderers that convert data and a width into screen rows."""
