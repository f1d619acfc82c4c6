//! How Rust types are stored. Every column is a 64-bit integer or text, which both databases treat alike.

use std::borrow::Cow;
use std::ops::Deref;

use paddock_protocol::agents::{AgentStatus, RunStatus};
use paddock_protocol::calls::CallStatus;
use paddock_protocol::link::Readiness;
use paddock_protocol::routing::LabelSet;
use paddock_protocol::team::Role;
use paddock_protocol::{
    AgentId, CallId, ClaimId, InstanceId, KeyId, LeaseId, PoolName, PrincipalId, RunId, Timestamp,
    TraceParent, WorkerId, json,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A parameter or a cell. NULL has a type, because PostgreSQL insists.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<Cow<'a, str>>),
}

impl Value<'_> {
    pub(crate) fn into_integer(self) -> Option<i64> {
        if let Self::Integer(integer) = self { integer } else { None }
    }

    pub(crate) fn into_text(self) -> Option<String> {
        if let Self::Text(text) = self { text.map(Cow::into_owned) } else { None }
    }
}

/// Something that can be bound to a statement.
pub(crate) trait Bind: Sync {
    fn bind(&self) -> Value<'_>;
}

/// Something that can also be read back.
pub(crate) trait Column: Bind + Sized {
    const NULL: Value<'static>;
    fn read(value: Value<'static>) -> Option<Self>;
}

macro_rules! integer_column {
    ($($type:ty: $store:expr, $load:expr;)+) => {$(
        impl Bind for $type {
            fn bind(&self) -> Value<'_> {
                let store: fn($type) -> i64 = $store;
                Value::Integer(Some(store(*self)))
            }
        }

        impl Column for $type {
            const NULL: Value<'static> = Value::Integer(None);
            fn read(value: Value<'static>) -> Option<Self> {
                value.into_integer().and_then($load)
            }
        }
    )+};
}

integer_column! {
    i64: |number| number, Some;
    u32: i64::from, |number| number.try_into().ok();
    u64: |number| number.try_into().unwrap_or(i64::MAX), |number| number.try_into().ok();
    bool: i64::from, |number| Some(number != 0);
    Timestamp: |time| time.0, |number| Some(Timestamp(number));
    PrincipalId: |id| id.0, |number| Some(PrincipalId(number));
    Readiness: |readiness| i32::from(readiness).into(), |number| i32::try_from(number).ok()?.try_into().ok();
}

/// Stores types by their `as_str`, and reads them back with `$load`.
macro_rules! text_column {
    ($($type:ty),+) => {
        $($crate::column::text_column!($type => |text: String| text.parse().ok());)+
    };
    ($type:ty => $load:expr) => {
        impl $crate::column::Bind for $type {
            fn bind(&self) -> $crate::column::Value<'_> {
                $crate::column::Value::Text(Some(self.as_str().into()))
            }
        }

        impl $crate::column::Column for $type {
            const NULL: $crate::column::Value<'static> = $crate::column::Value::Text(None);
            fn read(value: $crate::column::Value<'static>) -> Option<Self> {
                value.into_text().and_then($load)
            }
        }
    };
}
pub(crate) use text_column;

text_column!(AgentId, CallId, ClaimId, InstanceId, KeyId, LeaseId, PoolName, RunId, WorkerId);
text_column!(AgentStatus, CallStatus, Role, RunStatus);
text_column!(String => Some);
text_column!(LabelSet => |text| Some(LabelSet::from_stored(text)));

impl Bind for TraceParent {
    fn bind(&self) -> Value<'_> {
        Value::Text(Some(self.to_string().into()))
    }
}

impl Column for TraceParent {
    const NULL: Value<'static> = Value::Text(None);
    fn read(value: Value<'static>) -> Option<Self> {
        value.into_text()?.parse().ok()
    }
}

impl Bind for &str {
    fn bind(&self) -> Value<'_> {
        Value::Text(Some((*self).into()))
    }
}

impl<T: Column> Bind for Option<T> {
    fn bind(&self) -> Value<'_> {
        self.as_ref().map_or(T::NULL, T::bind)
    }
}

impl<T: Column> Column for Option<T> {
    const NULL: Value<'static> = T::NULL;
    fn read(value: Value<'static>) -> Option<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) => Some(None),
            value => T::read(value).map(Some),
        }
    }
}

/// A value that is stored as JSON text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Serialize + Sync> Bind for Json<T> {
    fn bind(&self) -> Value<'_> {
        Value::Text(Some(json::to_string(&self.0).into()))
    }
}

impl<T: Serialize + DeserializeOwned + Sync> Column for Json<T> {
    const NULL: Value<'static> = Value::Text(None);
    fn read(value: Value<'static>) -> Option<Self> {
        json::from_slice(value.into_text()?.as_bytes()).ok().map(Self)
    }
}
