//! Names for the function ids in XRay logs.
