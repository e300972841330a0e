# Windlass:                docker build -t windlass:0.3.0 .
# The example controller:  docker build -t localhost/greeter:1.0.0 --target greeter .
# From a binary built elsewhere, laid out as DIR/rootfs/usr/local/bin/windlass along with helm,
# kustomize, any libraries that they need, and etc/ssl/certs/ca-certificates.crt:
#                          docker build -t windlass:0.3.0 --build-arg BINARIES=prebuilt -f Dockerfile DIR

# Needs Rust 1.95, curl, a C compiler, make, the static libraries of glibc 2.36 or later, and CA roots at Debian's path.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch
# "compiled" or "prebuilt"
ARG BINARIES=compiled

FROM ${BUILDER_IMAGE} AS builder
WORKDIR /src
COPY . .
# An explicit --target keeps these flags from proc macros, which cannot be linked statically.
# Packed relocations save 0.8 MiB of resident memory. Debian's linker for arm64 ignores the option.
# With an older glibc the binary would crash at its start, so it is run once here.
ENV RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs"
RUN target=$(rustc --print host-tuple) \
 && cargo build --release --locked --target "$target" --bin windlass \
 && install -D "target/$target/release/windlass" /rootfs/usr/local/bin/windlass \
 && /rootfs/usr/local/bin/windlass --version \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /rootfs/etc/ssl/certs/ca-certificates.crt

FROM builder AS compiled-greeter
RUN target=$(rustc --print host-tuple) \
 && cargo build --release --locked --target "$target" --example greeter \
 && rm /rootfs/usr/local/bin/windlass \
 && install "target/$target/release/examples/greeter" /rootfs/usr/local/bin/greeter

FROM builder AS compiled-windlass
ARG HELM_ARCHIVES=https://get.helm.sh
# Rendering depends on side effects of Helm's flags, so a new version must pass the chart tests first.
RUN case $(uname -m) in \
      x86_64) arch=amd64 sum=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096 ;; \
      aarch64) arch=arm64 sum=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670 ;; \
      *) echo "no Helm is pinned for $(uname -m)" >&2; exit 1 ;; \
    esac \
 && curl --fail --location --silent --show-error --output /helm.tgz "$HELM_ARCHIVES/helm-v4.2.0-linux-$arch.tar.gz" \
 && echo "$sum  /helm.tgz" | sha256sum --check \
 && tar --extract --no-same-owner --file /helm.tgz --directory /rootfs/usr/local/bin --strip-components 1 "linux-$arch/helm"
ARG KUSTOMIZE_ARCHIVES=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1
# Windlass reads a kustomization's references before it runs kustomize, so a new version must add no new kind of them.
RUN case $(uname -m) in \
      x86_64) arch=amd64 sum=029a7f0f4e1932c52a0476cf02a0fd855c0bb85694b82c338fc648dcb53a819d ;; \
      aarch64) arch=arm64 sum=0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142 ;; \
    esac \
 && curl --fail --location --silent --show-error --output /kustomize.tgz "$KUSTOMIZE_ARCHIVES/kustomize_v5.8.1_linux_$arch.tar.gz" \
 && echo "$sum  /kustomize.tgz" | sha256sum --check \
 && tar --extract --no-same-owner --file /kustomize.tgz --directory /rootfs/usr/local/bin kustomize

FROM scratch AS prebuilt-windlass
COPY rootfs /rootfs

FROM scratch AS prebuilt-greeter
COPY rootfs /rootfs

# COPY --from takes no build argument, so these two name the chosen stages. The default is
# repeated because buildah 1.28 ignores an ARG's default when it decides which stages to skip.
FROM ${BINARIES:-compiled}-greeter AS greeter-files
FROM ${BINARIES:-compiled}-windlass AS windlass-files

FROM ${RUNTIME_IMAGE} AS greeter
COPY --from=greeter-files /rootfs /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/greeter"]

FROM ${RUNTIME_IMAGE} AS windlass
LABEL org.opencontainers.image.title="Windlass" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=windlass-files /rootfs /
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENV PATH=/usr/local/bin
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/windlass"]
CMD ["run", "--listen", "0.0.0.0:8080", "--log-format", "json"]
