//! The type of diagnostic codes.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

/// The stable name of a kind of problem, such as `section-conflict`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Code(pub(super) &'static Definition);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Definition {
    pub name: &'static str,
    pub meaning: &'static str,
    pub hint: &'static str,
}

/// Declares the codes of one area, each as `CONSTANT = "name": "meaning" => "default hint";`.
macro_rules! codes {
    ($($constant:ident = $name:literal: $meaning:literal => $hint:literal;)*) => {
        impl super::Code {
            $(
                #[doc = $meaning]
                pub const $constant: Self = Self(&super::code::Definition {
                    name: $name,
                    meaning: $meaning,
                    hint: $hint,
                });
            )*
        }

        #[cfg(test)]
        pub(super) const ALL: &[super::Code] = &[$(super::Code::$constant),*];
    };
}
pub(super) use codes;

impl Code {
    /// The code as it appears in output.
    pub fn as_str(self) -> &'static str {
        self.0.name
    }

    pub(super) fn default_hint(self) -> &'static str {
        self.0.hint
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl JsonSchema for Code {
    fn schema_name() -> Cow<'static, str> {
        "Code".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
