"""Definitions of the dataset pairs. Installed as `cdrec.data_prep`."""
