"""What can be fitted: networks, linear models, trees and custom models."""
