//! Structs that mirror a table, so that each column is named once.

use crate::StoreError;
use crate::column::{Column, Value};

/// The cells of one result row, taken from left to right.
pub struct Row(pub(crate) std::vec::IntoIter<Value<'static>>);

impl Row {
    pub(crate) fn take<T: Column>(&mut self, name: &'static str) -> Result<T, StoreError> {
        self.0.next().and_then(T::read).ok_or(StoreError::Unreadable(name))
    }
}

/// A row of one table. Its first field is the primary key.
pub trait Record: Sized + Sync {
    #[doc(hidden)]
    const TABLE: &'static str;
    #[doc(hidden)]
    const COLUMNS: &'static [&'static str];
    #[doc(hidden)]
    fn read(row: Row) -> Result<Self, StoreError>;
    #[doc(hidden)]
    fn values(&self) -> Vec<Value<'_>>;
}

macro_rules! record {
    ($(#[$doc:meta])* pub struct $name:ident in $table:literal { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)+ }

        impl $crate::Record for $name {
            const TABLE: &'static str = $table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),+];

            fn read(mut row: $crate::record::Row) -> Result<Self, $crate::StoreError> {
                Ok(Self { $($field: row.take(concat!($table, ".", stringify!($field)))?,)+ })
            }

            fn values(&self) -> Vec<$crate::column::Value<'_>> {
                vec![$($crate::column::Bind::bind(&self.$field)),+]
            }
        }
    };
}
pub(crate) use record;
