"""Verifies a task from the chain and IPFS alone, or from a bundle of what they held."""

from fedsense_auditor.bundles import audit_bundle, export_bundle
from fedsense_auditor.checks import Check
from fedsense_auditor.results import Audit, Finding
from fedsense_auditor.task_audit import audit

__all__ = ["Audit", "Check", "Finding", "audit", "audit_bundle", "export_bundle"]
