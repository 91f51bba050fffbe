#![no_main]

wmk_fuzz::plugin_target!(wmk_plugin_pytorch::Pytorch);
