"""Record which files a command writes, and preserve their previous content, with seccomp user notification.

In omd-tui's process:    client, probe, segment
In a command's process:  attach, seccomp_filter
In the supervisor:       supervisor starts one worker per command. Each intercepted call passes through listener,
                         interceptor, write_request, effects and tracker. The standby outlives the supervisor.
"""
