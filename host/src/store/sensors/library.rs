//! The sensors that manifests declare as functions of a vendor's library. Only a worker loads one.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};

use wmk_library::Library;
use wmk_plugin_api::{Sensor, SensorLibrary};

use super::Probe;
use super::declared::{channel_of, decode};

const MOST_DEVICES: c_uint = 64;

type Start = unsafe extern "C" fn() -> c_int;
type DeviceAt = unsafe extern "C" fn(c_uint, *mut Device) -> c_int;
type Read = unsafe extern "C" fn(Device, *mut Answer) -> c_int;
type ReadWith = unsafe extern "C" fn(Device, c_uint, *mut Answer) -> c_int;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Device(*mut c_void);

// SAFETY: the protocol asks for functions that any thread may call, and wmk never follows the pointer.
unsafe impl Send for Device {}

#[repr(C, align(16))]
struct Answer([u8; SensorLibrary::OUT_BYTES]);

#[derive(Clone, Copy)]
enum Function {
    Plain(Read),
    WithArgument(ReadWith, c_uint),
}

impl Function {
    fn call(self, device: Device) -> Option<Answer> {
        let mut answer = Answer([0; SensorLibrary::OUT_BYTES]);
        // SAFETY: the device is the library's own, and the answer has the room that the protocol promises.
        let status = unsafe {
            match self {
                Self::Plain(read) => read(device, &mut answer),
                Self::WithArgument(read, argument) => read(device, argument, &mut answer),
            }
        };
        (status == 0).then_some(answer)
    }
}

/// One for each device that answers. A machine without the library has none.
pub fn probes(sensor: &Sensor) -> Vec<Probe> {
    let Some(((function, devices), field)) = sensor.library.as_ref().and_then(open).zip(sensor.field) else {
        return Vec::new();
    };
    let scale = sensor.scale.unwrap_or(1.0);
    let probe = |(index, device): (usize, Device)| {
        let read = move || Some(decode(field, function.call(device)?.0.get(field.offset as usize..)?)? * scale);
        read().is_some().then(|| Probe { channel: channel_of(sensor, index), read: Box::new(read) })
    };
    devices.into_iter().enumerate().filter_map(probe).collect()
}

fn open(declared: &SensorLibrary) -> Option<(Function, Vec<Device>)> {
    // SAFETY: loading runs the initialisers of a library that a plugin's manifest names, as the plugin itself could.
    let library = declared.names.iter().find_map(|name| unsafe { Library::new(name) }.ok())?;
    // The functions outlive this call.
    let library = Box::leak(Box::new(library));
    // SAFETY: by naming the functions, the manifest says that they have the protocol's signatures.
    let (start, device_at, function) = unsafe {
        let function = match declared.argument {
            Some(argument) => Function::WithArgument(*library.get::<ReadWith>(&declared.read).ok()?, argument),
            None => Function::Plain(*library.get::<Read>(&declared.read).ok()?),
        };
        (*library.get::<Start>(&declared.start).ok()?, *library.get::<DeviceAt>(&declared.device).ok()?, function)
    };
    // SAFETY: it takes nothing.
    (unsafe { start() } == 0).then_some(())?;
    let device = |index| {
        let mut device = Device(std::ptr::null_mut());
        // SAFETY: the library has been started, and the pointer is to a local of the right type.
        (unsafe { device_at(index, &mut device) } == 0).then_some(device)
    };
    Some((function, (0..MOST_DEVICES).map_while(device).collect()))
}
