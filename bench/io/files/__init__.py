"""Read files into named columns of unparsed cells."""
