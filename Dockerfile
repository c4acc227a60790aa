# Builds davit's image from source. `make image` writes an equivalent one without Docker.
FROM node:22-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libnghttp2-dev
WORKDIR /src
COPY . .
# With Debian's static library, the binary needs nothing but glibc.
RUN mkdir -p /opt/nghttp2/lib /opt/nghttp2/include \
  && cp /usr/lib/*/libnghttp2.a /opt/nghttp2/lib/ \
  && cp -r /usr/include/nghttp2 /opt/nghttp2/include/ \
  && NGHTTP2_PREFIX=/opt/nghttp2 scripts/image.sh --root /image

FROM scratch
COPY --from=build /image/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/davit"]
