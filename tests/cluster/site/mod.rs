//! Fitting releases to a site: mirrors, pod settings, kustomizations, signatures, ranges, windows and proxies.

mod kubeconfigs;
mod kustomize;
mod mirrors;
mod network;
mod pods;
mod ranges;
mod signatures;
mod stops;
mod windows;
