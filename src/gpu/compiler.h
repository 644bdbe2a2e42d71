/* NVRTC and hipRTC. */
#ifndef TLMI_COMPILER_H
#define TLMI_COMPILER_H

#include "gpu/runtime.h"

/* For a target such as "sm_90a". The log has the assembler's resource report. Both take the first
 * installed release that can serve, and otherwise say which is needed. */
tlm_status tlmi_nvrtc_identify(const char *target, tlmi_text *text);
tlm_status tlmi_nvrtc_compile(const char *source, const char *target, tlmi_binary *binary);

/* Both refuse a target that the installed release is too old for. */
tlm_status tlmi_hiprtc_identify(const char *target, tlmi_text *text);
tlm_status tlmi_hiprtc_compile(const char *source, const char *target, tlmi_binary *binary);

/* The NVIDIA driver's major release of CUDA, or 0 if there is no driver. Needs no device. */
int tlmi_cuda_release(void);

/* HIP's release, as major * 10^7 + minor * 10^5 + patch. Needs no device. */
tlm_status tlmi_hip_version(int *version);

#endif
