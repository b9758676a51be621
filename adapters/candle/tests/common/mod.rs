use candle_core::Device;

pub fn devices() -> Vec<Device> {
    vec![
        Device::Cpu,
        #[cfg(feature = "cuda")]
        Device::new_cuda(0).unwrap(),
        #[cfg(feature = "cuda")]
        Device::new_cuda_with_stream(0).unwrap(),
    ]
}
