# Any image with Node 24 and npm will do as the base, if it has nft, ip and ss or can install them with apt.
ARG BASE=docker.io/library/node:24-bookworm-slim

# The bundle runs anywhere, so one build on the builder's own platform serves amd64 and arm64.
FROM --platform=$BUILDPLATFORM $BASE AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
COPY scripts scripts
RUN node scripts/install.mjs
COPY src src
RUN node scripts/build.mjs

FROM $BASE
RUN if ! { command -v nft && command -v ip && command -v ss; }; then \
      apt-get update && \
      apt-get install --yes --no-install-recommends nftables iproute2 && \
      apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi && \
    ln -s /opt/podmint/podmint.js /usr/local/bin/podmint
COPY --from=build /src/dist /opt/podmint
# The daemon and the node commands need root; the chart asks for it where they run.
USER 65534:65534
ENTRYPOINT ["podmint"]
CMD ["--help"]
