//! Tests of opening and transcoding.
