//! Options that come in layers, such as flags over a file: the first layer that sets one wins.

/// An option, or a struct of them, that a lower layer can fill in.
pub(crate) trait Layered {
    /// Sets whatever is unset here to its value in `fallback`.
    fn fill_from(&mut self, fallback: &Self);
}

impl<T: Clone> Layered for Option<T> {
    fn fill_from(&mut self, fallback: &Self) {
        if self.is_none() {
            self.clone_from(fallback);
        }
    }
}

/// Declares a struct as it is written, with an `or` that cannot miss a field. Each field is an
/// `Option`, or another struct that is declared this way.
macro_rules! layered {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)+
        }
    ) => {
        $(#[$meta])*
        $vis struct $name {
            $($(#[$field_meta])* $field_vis $field: $type,)+
        }

        impl $crate::base::layered::Layered for $name {
            fn fill_from(&mut self, fallback: &Self) {
                $($crate::base::layered::Layered::fill_from(&mut self.$field, &fallback.$field);)+
            }
        }

        impl $name {
            /// These options, and those of `fallback` where these are unset.
            #[allow(dead_code, reason = "a struct may only ever be filled in as a field of another")]
            pub(crate) fn or(mut self, fallback: &Self) -> Self {
                $crate::base::layered::Layered::fill_from(&mut self, fallback);
                self
            }
        }
    };
}
pub(crate) use layered;

#[cfg(test)]
mod tests {
    layered! {
        #[derive(Debug, PartialEq)]
        struct Budget {
            chars: Option<u32>,
            count: Option<u32>,
        }
    }

    layered! {
        #[derive(Debug, PartialEq)]
        struct Agent {
            dirs: Option<Vec<u32>>,
            budget: Budget,
        }
    }

    #[test]
    fn a_nested_struct_is_filled_in_by_field_and_an_empty_value_still_wins() {
        let agent =
            |dirs, chars, count| Agent { dirs: Some(dirs), budget: Budget { chars, count } };
        let merged = agent(vec![], Some(0), None).or(&agent(vec![1], Some(2), Some(3)));
        assert_eq!(merged, agent(vec![], Some(0), Some(3)));
    }
}
