//! Parsers and encoders for LLVM XRay logs and fdr's extensions.
