"""What must hold of an analysis on one module. docs/properties.md defines each property."""
