"""Speed and accuracy beside other libraries. See README.md in this folder."""
