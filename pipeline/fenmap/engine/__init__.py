"""Planning the work, and running it on Dask."""
