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
    fn statements() -> &'static Statements;
    #[doc(hidden)]
    fn read(row: Row) -> Result<Self, StoreError>;
    #[doc(hidden)]
    fn values(&self) -> Vec<Value<'_>>;
}

/// What is the same for every table but for its names. Spelling it out takes as long as running it, so that is done once.
pub struct Statements {
    pub(crate) select: String,
    pub(crate) save: String,
    pub(crate) delete: String,
    pub(crate) last_number: String,
}

impl Statements {
    pub(crate) fn of<R: Record>() -> Self {
        let (table, key, columns) = (R::TABLE, R::COLUMNS[0], R::COLUMNS.join(", "));
        let places: Vec<_> = (1..=R::COLUMNS.len()).map(|place| format!("${place}")).collect();
        let updates: Vec<_> =
            R::COLUMNS[1..].iter().map(|column| format!("{column} = excluded.{column}")).collect();
        let (places, updates) = (places.join(", "), updates.join(", "));
        Self {
            select: format!("SELECT {columns} FROM {table} "),
            save: format!(
                "INSERT INTO {table} ({columns}) VALUES ({places}) ON CONFLICT ({key}) DO UPDATE SET {updates}"
            ),
            delete: format!("DELETE FROM {table} WHERE {key} = $1"),
            last_number: format!("SELECT MAX({key}) FROM {table}"),
        }
    }
}

macro_rules! record {
    ($(#[$doc:meta])* pub struct $name:ident in $table:literal { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)+ }

        impl $crate::Record for $name {
            const TABLE: &'static str = $table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),+];

            fn statements() -> &'static $crate::record::Statements {
                static STATEMENTS: std::sync::OnceLock<$crate::record::Statements> = std::sync::OnceLock::new();
                STATEMENTS.get_or_init($crate::record::Statements::of::<Self>)
            }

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
