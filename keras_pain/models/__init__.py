"""The paper's network and the default one."""
