//! Reads the YAML form of an instrumentation map.

use fdr_input::{MAP_KEYS, Scalar, YamlError, YamlReader};
use rustc_hash::FxHashMap;

use crate::{Error, Sled, SledKind, Symbol, Symbols};

pub(crate) fn read(text: &str) -> Result<(Vec<Sled>, Symbols), Error> {
    // The parser would take a zero for the end of the text.
    if let Some((before, _)) = text.split_once('\0') {
        let line = before.split('\n').count() as u64;
        let cause = "zeros stand in place of text; extract the map again".into();
        return Err(Error::Yaml { line, cause });
    }
    read_entries(&mut YamlReader::new(text))
        .map_err(|YamlError { line, cause }| Error::Yaml { line, cause })
}

fn read_entries(reader: &mut YamlReader<'_>) -> Result<(Vec<Sled>, Symbols), YamlError> {
    let mut sleds = Vec::new();
    let mut symbols = Symbols::default();
    let mut addresses = FxHashMap::default();
    while reader.next_document()? {
        if !reader.list()? {
            continue;
        }
        while reader.next_mapping()? {
            let line = reader.line();
            let (sled, name) = read_entry(reader)?;
            if *addresses.entry(sled.id).or_insert(sled.function) != sled.function {
                let cause = format!(
                    "id {} stands for two functions; a map describes one binary",
                    sled.id
                );
                return Err(YamlError { line, cause });
            }
            if let Some(name) = name.filter(|name| !name.text.is_empty())
                && symbols.get(sled.id).is_none()
            {
                symbols.insert(sled.id, Symbol::new(name.text));
            }
            sleds.push(sled);
        }
    }
    for (id, address) in addresses {
        if symbols.get(id).is_none() {
            symbols.insert(id, Symbol::unnamed(address));
        }
    }
    Ok((sleds, symbols))
}

fn read_entry<'a>(reader: &mut YamlReader<'a>) -> Result<(Sled, Option<Scalar<'a>>), YamlError> {
    let line = reader.line();
    let (mut id, mut name) = (None, None);
    let mut sled = Sled {
        id: 0,
        address: 0,
        function: 0,
        kind: SledKind::Enter,
        always_instrument: false,
        version: 0,
    };
    while let Some(key) = reader.key()? {
        match &*key.text {
            "id" if id.is_some() => return Err(reader.error("the key `id` is given twice")),
            "id" => id = Some(reader.scalar()?.id()?),
            "address" => sled.address = reader.scalar()?.number()?,
            "function" => sled.function = reader.scalar()?.number()?,
            "kind" => sled.kind = kind(&reader.scalar()?)?,
            "always-instrument" => sled.always_instrument = reader.scalar()?.boolean()?,
            "function-name" => name = Some(reader.scalar()?),
            "version" => sled.version = reader.scalar()?.number()?,
            _ => return Err(YamlError::unknown_key(&key, &MAP_KEYS)),
        }
    }
    sled.id = id.ok_or_else(|| YamlError::missing_key(line, "id"))?;
    Ok((sled, name))
}

fn kind(value: &Scalar<'_>) -> Result<SledKind, YamlError> {
    let known = || format!("one of {}", SledKind::ALL.map(SledKind::name).join(", "));
    SledKind::ALL
        .into_iter()
        .find(|kind| kind.name() == value.text)
        .ok_or_else(|| value.expected(&known()))
}
