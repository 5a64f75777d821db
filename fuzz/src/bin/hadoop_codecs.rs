#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    trimtab_io::fuzz::hadoop_codecs(input);
});
