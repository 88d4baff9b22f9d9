"""The process that looks after one member, and outlives the agent.

It imports only the standard library and this folder, since it is started for every member.
"""
