//! An instrumentation map as `llvm-xray extract` writes it.

use std::io::{self, Write};

use fdr_symbols::{Sled, Symbols};

use crate::yaml_scalar;

/// Writes a line of YAML for each sled, with its function's name if `names` are given.
pub fn write_map(sleds: &[Sled], names: Option<&Symbols>, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(if sleds.is_empty() {
        b"---\n[]\n"
    } else {
        b"---\n"
    })?;
    let mut line = Vec::new();
    for sled in sleds {
        let Sled {
            id,
            address,
            function,
            always_instrument,
            version,
            ..
        } = *sled;
        let kind = sled.kind.name();
        line.clear();
        write!(
            line,
            "- {{ id: {id}, address: {address:#X}, function: {function:#X}, kind: {kind}, "
        )?;
        write!(
            line,
            "always-instrument: {always_instrument}, function-name: "
        )?;
        let name = names.map(|names| names.name(id)).unwrap_or_default();
        yaml_scalar::write(name.as_bytes(), &mut line);
        if version != 0 {
            write!(line, ", version: {version}")?;
        }
        line.extend_from_slice(b" }\n");
        out.write_all(&line)?;
    }
    out.write_all(b"...\n")
}
