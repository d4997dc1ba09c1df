//! Rewrites the bodies of traced functions.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Block, Error, Ident, ImplItem, Item, ItemImpl, ReturnType, Signature, parse_quote,
};

use crate::options::Options;

pub fn trace(option_tokens: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options = Options::parse(option_tokens.clone())?;
    match syn::parse2(item.clone()) {
        Ok(Item::Fn(_)) if options.skip => Ok(item),
        Ok(Item::Fn(mut function)) => {
            if let Some(keyword) = function.sig.constness {
                return Err(Error::new(keyword.span, "a `const fn` cannot be traced"));
            }
            trace_body(&options, &function.sig, &mut function.block);
            Ok(function.into_token_stream())
        }
        Ok(Item::Impl(block)) if option_tokens.is_empty() => Ok(trace_methods(block)),
        Ok(Item::Impl(_)) => Err(Error::new_spanned(
            option_tokens,
            "options belong on a method, not on its `impl` block",
        )),
        _ => Err(Error::new(
            Span::call_site(),
            "`#[trace]` goes on a function with a body, or on an `impl` block",
        )),
    }
}

/// Traces every method that can be traced and has no `#[trace]` of its own.
fn trace_methods(mut block: ItemImpl) -> TokenStream {
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item
            && method.sig.constness.is_none()
            && !method.attrs.iter().any(is_trace)
        {
            trace_body(&Options::default(), &method.sig, &mut method.block);
        }
    }
    block.into_token_stream()
}

fn is_trace(attribute: &Attribute) -> bool {
    let last = attribute.path().segments.last();
    last.is_some_and(|segment| segment.ident == "trace")
}

fn trace_body(options: &Options, signature: &Signature, body: &mut Block) {
    let hidden = |name| Ident::new(name, Span::mixed_site());
    let (guard, value, future) = (hidden("_guard"), hidden("value"), hidden("future"));
    let name = options.name.iter();
    let site = quote!(::fdr_writer::__site!(#(#name)*));

    if signature.asyncness.is_none() {
        let argument = options.argument.iter();
        let enter = quote!(::fdr_writer::__enter!(#site #(, #argument)*));
        body.stmts.insert(0, parse_quote!(let #guard = #enter;));
        return;
    }

    // The argument is taken before the body can move or change it.
    let take_argument = options.argument.iter();
    let pass_argument = options.argument.iter().map(|_| &value);
    let context = hidden("context");
    let return_type = return_type_hint(&signature.output);
    let statements = &body.stmts;
    let traced: Block = parse_quote!({
        #(let #value = ::fdr_writer::Argument::to_u64(&(#take_argument));)*
        let mut #future = ::core::pin::pin!(async move { #return_type #(#statements)* });
        ::core::future::poll_fn(move |#context| {
            let #guard = ::fdr_writer::__enter!(#site #(, #pass_argument)*);
            ::core::future::Future::poll(#future.as_mut(), #context)
        })
        .await
    });
    body.stmts = traced.stmts;
}

/// An `async` block cannot declare its type, which `?` and coercions need. A first `return` that
/// never runs does it instead.
fn return_type_hint(output: &ReturnType) -> Option<TokenStream> {
    let ReturnType::Type(_, return_type) = output else {
        return None;
    };
    let return_type = return_type.to_token_stream();
    (return_type.to_string() != "!" && !holds_impl(return_type.clone())).then(|| {
        quote! {
            if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#return_type> {
                return never;
            }
        }
    })
}

fn holds_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Group(group) => holds_impl(group.stream()),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_gets_an_error_that_says_what_to_do() {
        let misplaced = "`#[trace]` goes on a function with a body, or on an `impl` block";
        let unknown = "expected `arg = EXPRESSION`, `name = \"NAME\"` or `skip`";
        let on_impl = "options belong on a method, not on its `impl` block";
        for (options, item, message) in [
            ("", "struct S;", misplaced),
            ("", "fn f();", misplaced),
            ("", "const fn f() {}", "a `const fn` cannot be traced"),
            ("level = 3", "fn f() {}", unknown),
            (
                "arg = a, arg = b",
                "fn f() {}",
                "only one argument can be logged",
            ),
            ("name = \"\"", "fn f() {}", "the name must not be empty"),
            ("name = f", "fn f() {}", "expected string literal"),
            ("skip, arg = a", "fn f() {}", "`skip` takes no other option"),
            ("arg = a", "impl S {}", on_impl),
        ] {
            let error = trace(options.parse().unwrap(), item.parse().unwrap()).unwrap_err();
            assert_eq!(error.to_string(), message, "#[trace({options})] {item}");
        }
    }
}
