//! The options of `#[trace(...)]`.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Expr, LitStr};

#[derive(Default)]
pub struct Options {
    pub name: Option<LitStr>,
    pub argument: Option<Expr>,
    pub skip: bool,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("name") {
                let name: LitStr = option.value()?.parse()?;
                if name.value().is_empty() {
                    return Err(option.error("the name must not be empty"));
                }
                if options.name.replace(name).is_some() {
                    return Err(option.error("a function has only one name"));
                }
            } else if option.path.is_ident("arg") {
                if options.argument.replace(option.value()?.parse()?).is_some() {
                    return Err(option.error("only one argument can be logged"));
                }
            } else if option.path.is_ident("skip") {
                options.skip = true;
            } else {
                return Err(
                    option.error("expected `arg = EXPRESSION`, `name = \"NAME\"` or `skip`")
                );
            }
            if options.skip && (options.name.is_some() || options.argument.is_some()) {
                return Err(option.error("`skip` takes no other option"));
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }
}
