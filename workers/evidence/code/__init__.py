"""Generated code as functions, loops and tagged instructions, with a reader for each instruction set."""
