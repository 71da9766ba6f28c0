"""The files and the Python modules of an earlier git revision, for `against=`."""
