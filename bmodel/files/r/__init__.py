"""Reading R's text and binary files, and the list(...) files of BUGS."""
