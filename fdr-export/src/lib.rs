//! Writes XRay logs in other formats.
