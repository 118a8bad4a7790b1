//! Enums that users spell as words, in flags, TOML and JSON alike.

/// As `words!`, and with a `FromStr` that fails with this crate's error.
macro_rules! keywords {
    ($(#[$meta:meta])* $vis:vis enum $name:ident $variants:tt) => {
        $crate::base::words::words! { $(#[$meta])* $vis enum $name $variants }

        impl std::str::FromStr for $name {
            type Err = $crate::base::diagnostic::Error;

            fn from_str(word: &str) -> std::result::Result<Self, Self::Err> {
                Self::from_word(word).map_err($crate::base::diagnostic::Error::invalid_option)
            }
        }
    };
}
pub(crate) use keywords;
