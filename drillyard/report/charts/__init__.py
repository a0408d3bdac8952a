"""The charts of the HTML pages. Whatever a colour says, a shape or a word says too."""
