mod collector;
mod header;
mod source;
mod validate;
