# Two images: `--target service` and `--target worker`. For NVIDIA GPUs, add `--build-arg EXTRAS=vulkan,cuda`.
FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home kernwatch \
    && install --directory --owner kernwatch --group kernwatch /data /cache /locks
ENV PATH=/opt/kernwatch/bin:$PATH
ENTRYPOINT ["kernwatch"]

FROM base AS build
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir -c constraints.txt uv && uv venv /opt/kernwatch
ENV VIRTUAL_ENV=/opt/kernwatch UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
COPY . .

FROM build AS build-service
RUN uv pip install -c constraints.txt ".[service]"

FROM build AS build-worker
ARG EXTRAS=vulkan
RUN uv pip install -c constraints.txt ".[$EXTRAS]"

FROM base AS worker
RUN apt-get update && apt-get install -y --no-install-recommends \
        bubblewrap gcc g++ make binutils strace pocl-opencl-icd ocl-icd-libopencl1 \
        mesa-vulkan-drivers glslang-tools glslc spirv-tools libegl1 libxext6 \
    && rm -rf /var/lib/apt/lists/*
# NVIDIA's container toolkit brings these libraries, but not always the files that name them. Its Vulkan driver needs EGL's.
RUN mkdir -p /etc/vulkan/icd.d /usr/share/glvnd/egl_vendor.d \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd \
    && echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "libGLX_nvidia.so.0", "api_version": "1.3.0"}}' \
        > /etc/vulkan/icd.d/nvidia_icd.json \
    && echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}' \
        > /usr/share/glvnd/egl_vendor.d/10_nvidia.json
# For the second /proc of docker-compose.yml, which the worker's user must not enter.
RUN install --directory --mode 700 /closed
COPY --from=build-worker /opt/kernwatch /opt/kernwatch
ENV KERNWATCH_CACHE_DIR=/cache KERNWATCH_LOCK_DIR=/locks
USER kernwatch
CMD ["worker"]

FROM base AS service
RUN apt-get update && apt-get install -y --no-install-recommends git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-service /opt/kernwatch /opt/kernwatch
ENV KERNWATCH_DATA_DIR=/data
USER kernwatch
EXPOSE 8000
CMD ["serve", "--no-worker", "--host", "0.0.0.0"]
