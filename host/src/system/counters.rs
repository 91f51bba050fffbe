//! Windows's performance counters.

/// Each call gives every instance's name, in lower case, with its value. It gives none if they can't be read.
pub type Counter = Box<dyn FnMut() -> Vec<(String, f64)> + Send>;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A total or a level, as its provider keeps it.
    Raw,
    /// What Windows works out from two readings.
    SinceLastReading,
}

#[cfg(windows)]
pub use self::pdh::open;

#[cfg(windows)]
mod pdh {
    #![allow(unsafe_code)]

    use std::ptr::{null, null_mut};

    use windows_sys::Win32::System::Performance::{
        PDH_CSTATUS_NEW_DATA, PDH_FMT_COUNTERVALUE_ITEM_W, PDH_FMT_DOUBLE, PDH_HCOUNTER, PDH_HQUERY, PDH_MORE_DATA,
        PDH_RAW_COUNTER_ITEM_W, PdhAddEnglishCounterW, PdhCloseQuery, PdhCollectQueryData,
        PdhGetFormattedCounterArrayW, PdhGetRawCounterArrayW, PdhOpenQueryW,
    };

    use super::{Counter, Form};
    use crate::system::os::wide;

    /// Lets a percentage pass 100, as a boosted clock does.
    const PDH_FMT_NOCAP100: u32 = 0x8000;

    struct Query {
        handle: PDH_HQUERY,
        counter: PDH_HCOUNTER,
    }

    // SAFETY: a query belongs to no thread, and only its owner uses it.
    unsafe impl Send for Query {}

    impl Drop for Query {
        fn drop(&mut self) {
            // SAFETY: the query is open, and is never used again.
            unsafe { PdhCloseQuery(self.handle) };
        }
    }

    /// The counter at an English path, such as `\Energy Meter(*)\Energy`, if this machine has it.
    pub fn open(path: &str, form: Form) -> Option<Counter> {
        let mut handle = null_mut();
        // SAFETY: a null source is the live machine, and the pointer is to a local of the right type.
        (unsafe { PdhOpenQueryW(null(), 0, &mut handle) } == 0).then_some(())?;
        let mut query = Query { handle, counter: null_mut() };
        // SAFETY: the query is open, and the path ends with NUL.
        (unsafe { PdhAddEnglishCounterW(handle, wide(path).as_ptr(), 0, &mut query.counter) } == 0).then_some(())?;
        // A rate needs an earlier reading.
        query.read(form);
        Some(Box::new(move || query.read(form)))
    }

    impl Query {
        fn read(&self, form: Form) -> Vec<(String, f64)> {
            // SAFETY: the query is open.
            if unsafe { PdhCollectQueryData(self.handle) } != 0 {
                return Vec::new();
            }
            match form {
                Form::Raw => items(
                    // SAFETY: the counter is of an open query, and `items` gives a buffer of the size stated.
                    |size, count, buffer| unsafe { PdhGetRawCounterArrayW(self.counter, size, count, buffer) },
                    |it: &PDH_RAW_COUNTER_ITEM_W| (it.szName, it.RawValue.CStatus, it.RawValue.FirstValue as f64),
                ),
                Form::SinceLastReading => items(
                    // SAFETY: as above.
                    |size, count, buffer| unsafe {
                        PdhGetFormattedCounterArrayW(
                            self.counter,
                            PDH_FMT_DOUBLE | PDH_FMT_NOCAP100,
                            size,
                            count,
                            buffer,
                        )
                    },
                    |it: &PDH_FMT_COUNTERVALUE_ITEM_W| {
                        // SAFETY: a double is what was asked for.
                        (it.szName, it.FmtValue.CStatus, unsafe { it.FmtValue.Anonymous.doubleValue })
                    },
                ),
            }
        }
    }

    /// `fill` is asked for the size, and then for the items, which their names follow in the same buffer.
    fn items<T: Default + Clone>(
        fill: impl Fn(&mut u32, &mut u32, *mut T) -> u32,
        parts: impl Fn(&T) -> (*mut u16, u32, f64),
    ) -> Vec<(String, f64)> {
        let (mut size, mut count) = (0, 0);
        if fill(&mut size, &mut count, null_mut()) != PDH_MORE_DATA {
            return Vec::new();
        }
        let mut buffer = vec![T::default(); (size as usize).div_ceil(size_of::<T>())];
        if fill(&mut size, &mut count, buffer.as_mut_ptr()) != 0 {
            return Vec::new();
        }
        let valid = buffer.iter().take(count as usize).map(parts);
        let valid = valid.filter(|&(name, status, _)| !name.is_null() && status <= PDH_CSTATUS_NEW_DATA);
        let text = |name: *mut u16| {
            // SAFETY: the name lies in the buffer, and ends with NUL.
            let units = (0..).map(|index| unsafe { *name.add(index) }).take_while(|&unit| unit != 0);
            String::from_utf16_lossy(&Vec::from_iter(units)).to_lowercase()
        };
        valid.map(|(name, _, value)| (text(name), value)).collect()
    }
}
