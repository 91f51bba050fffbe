//! How much of the device's time each class of work takes that no other work hides.
//!
//! Arithmetic hides copies, and both hide communication.

use wmk_plugin_api::{Class, Span};

use super::trains::Train;
use super::union::Union;

/// Takes spans in order of start.
#[derive(Clone, Copy, Default)]
pub struct Exposure {
    working: Union,
    /// With copies.
    computing: Union,
    /// With communication too.
    busy: Union,
}

impl Exposure {
    #[inline(always)]
    pub fn add(&mut self, span: &Span, class: Class) {
        self.for_each_union_of(class, |union| union.add(span.start, span.end()));
    }

    pub fn extend(&mut self, train: &Train, class: Class) {
        self.for_each_union_of(class, |union| union.extend(train));
    }

    #[inline(always)]
    fn for_each_union_of(&mut self, class: Class, change: impl Fn(&mut Union)) {
        change(&mut self.busy);
        if class != Class::Communication {
            change(&mut self.computing);
        }
        if !matches!(class, Class::Communication | Class::Transfer) {
            change(&mut self.working);
        }
    }

    pub fn working(&self) -> u64 {
        self.working.length
    }

    pub fn copying(&self) -> u64 {
        self.computing.length - self.working.length
    }

    /// Working or copying.
    pub fn computing(&self) -> u64 {
        self.computing.length
    }

    pub fn communicating(&self) -> u64 {
        self.busy.length - self.computing.length
    }
}

/// The self time of spans that ran beside other work, by class.
#[derive(Clone, Copy, Default)]
pub struct Hidden {
    exposure: Exposure,
    work: u64,
    copies: u64,
    communication: u64,
}

impl Hidden {
    #[inline(always)]
    pub fn add(&mut self, span: &Span, class: Class, self_time: u64) {
        self.exposure.add(span, class);
        self.add_self_time(class, self_time);
    }

    pub fn extend(&mut self, train: &Train, class: Class) {
        self.exposure.extend(train, class);
        self.add_self_time(class, train.busy);
    }

    #[inline(always)]
    fn add_self_time(&mut self, class: Class, self_time: u64) {
        let sum = match class {
            Class::Transfer => &mut self.copies,
            Class::Communication => &mut self.communication,
            _ => &mut self.work,
        };
        *sum = sum.saturating_add(self_time);
    }

    pub fn work(&self) -> u64 {
        self.work.saturating_sub(self.exposure.working())
    }

    pub fn copies(&self) -> u64 {
        self.copies.saturating_sub(self.exposure.copying())
    }

    pub fn communication(&self) -> u64 {
        self.communication.saturating_sub(self.exposure.communicating())
    }
}
