//! What crosses the boundary: borrowed slices, owned objects, and failures.

use std::any::Any;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};

#[repr(C)]
pub struct Slice<'a, T> {
    data: *const T,
    size: usize,
    lifetime: PhantomData<&'a T>,
}

impl<'a, T> Slice<'a, T> {
    pub fn get(&self) -> &'a [T] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: it was made from a slice, or from a span that outlives the call.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

pub type Text<'a> = Slice<'a, u8>;

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self {
            data: text.as_ptr(),
            size: text.len(),
            lifetime: PhantomData,
        }
    }
}

/// Any of wgpu's objects.
pub struct Object(Box<dyn Any>);

impl Object {
    pub fn new(value: impl Any) -> Box<Self> {
        Box::new(Self(Box::new(value)))
    }

    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("an object of another kind")
    }
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub enum Fault {
    Invalid,
    OutOfMemory,
    Lost,
    Timeout,
}

pub type Outcome<T> = Result<T, (Fault, String)>;

pub fn invalid(error: impl ToString) -> (Fault, String) {
    (Fault::Invalid, error.to_string())
}

/// A panic leaves wgpu in an unknown state, and so counts as the loss of the device.
pub fn without_panic<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref::<&str>().copied());
        Err((Fault::Lost, message.unwrap_or("wgpu panicked").into()))
    })
}

#[repr(C)]
pub struct Reporter {
    to: *mut c_void,
    report: extern "C" fn(to: *mut c_void, Fault, message: Text),
}

impl Reporter {
    /// The result of `work`, or else its failure is reported.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Outcome<T>) -> Option<T> {
        without_panic(work)
            .map_err(|(fault, message)| (self.report)(self.to, fault, message.as_str().into()))
            .ok()
    }
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_release(object: Box<Object>) {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(object)));
}
